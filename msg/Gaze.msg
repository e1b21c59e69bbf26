# Where the eyes point. An unknown number is NaN.
#
# The angles are relative to the line from the face to the camera, so both are 0 for a look into the lens.

float64 yaw_rad    # rad, positive towards the image's left
float64 pitch_rad  # rad, positive towards the image's top

# Unit vector in the optical frame. Without a calibration the face is taken to lie on the optical axis.
geometry_msgs/Vector3 direction
