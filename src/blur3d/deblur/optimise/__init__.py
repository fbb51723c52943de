"""From a capture to a scene, stage by stage."""
