"""From pictures to features: backbones, the engines that run them, and the cache."""
