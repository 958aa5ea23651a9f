"""From scored conversations to a short list that a person can act on."""
