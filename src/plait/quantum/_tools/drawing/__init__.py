"""Circuit diagrams: `layout` places the gates, and `text` and `figure` draw them."""
