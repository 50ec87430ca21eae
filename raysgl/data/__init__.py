"""From DATA to features: sources list images, a backbone embeds them, and a cache remembers."""
