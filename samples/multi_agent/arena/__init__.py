"""What the scripts of this chapter share: MAgent2's worlds, and how a team is scored there."""
