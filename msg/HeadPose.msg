# Head rotation. An unknown number is NaN.
#
# The angles are relative to the line from the face to the camera, so all are 0 for an upright face that points
# at the lens. The head pitches, then yaws, and the image rolls.

float64 yaw_rad    # rad, positive with the nose towards the image's left
float64 pitch_rad  # rad, positive with the nose up
float64 roll_rad   # rad, positive clockwise in the image

# Unit quaternion of the face's frame (x out of the face, z up, as in REP 155) in the optical frame.
# Without a calibration the face is taken to lie on the optical axis.
geometry_msgs/Quaternion orientation

geometry_msgs/Point position_m  # m, midway between the eyes in the optical frame. NaN without a calibration
