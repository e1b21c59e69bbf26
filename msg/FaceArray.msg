# The faces in one image. Sent for every processed image, with or without faces.

std_msgs/Header header  # the image's stamp and optical frame (x right, y down, z away from the camera)
uint32 image_width      # px
uint32 image_height     # px
Face[] faces            # largest first
