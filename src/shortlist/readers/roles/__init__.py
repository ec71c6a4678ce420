"""Finding which column holds the user, the item, the time and each other role."""
