"""What the scripts of this chapter share: clips and labels, their page, and the reward model."""
