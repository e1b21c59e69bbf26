# An eye's outline. For a hidden eye these are best estimates.

Point2D outer  # px, the corner away from the nose
Point2D inner  # px, the corner next to the nose
Point2D upper  # px, the midpoint of the upper lid's edge
Point2D lower  # px, the midpoint of the lower lid's edge
