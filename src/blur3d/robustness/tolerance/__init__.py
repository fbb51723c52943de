"""How much blur can a model take? It is tried on the user's images over a sweep of one motion."""
