"""Work on sparse rows, and the bases of models that have an opinion of only a few items for each user."""
