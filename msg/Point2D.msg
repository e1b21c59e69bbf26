# A position in the image. Pixel centres lie at whole numbers, as in OpenCV and CameraInfo.

float64 x  # px, to the right
float64 y  # px, down
