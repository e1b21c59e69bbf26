# An upright rectangle in the image. Pixel centres lie at whole numbers.

float64 x       # px, the left edge
float64 y       # px, the top edge
float64 width   # px
float64 height  # px
