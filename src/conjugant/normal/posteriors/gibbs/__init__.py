"""The Gibbs sampler, for holes and for priors without a closed form."""
