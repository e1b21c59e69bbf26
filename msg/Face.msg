# One face. Left and right are the subject's own, so the right eye is on an unmirrored image's left.

uint32 id           # from 1, lasts as long as the track and identifies no one
Box box             # px
float64 confidence  # 0 to 1
HeadPose head_pose  # rad and m
Gaze gaze           # rad
Eye right_eye       # the subject's right
Eye left_eye        # the subject's left
