"""Views, carts, removals and other events that are not targets: signs of what a customer may choose."""
