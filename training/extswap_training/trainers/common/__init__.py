"""Code that several trainers use. Trainers never import from each other."""
