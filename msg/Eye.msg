# One eye. For a closed or hidden eye the positions are best estimates. An unknown number is NaN.

uint8 UNKNOWN=0
uint8 OPEN=1
uint8 CLOSED=2
uint8 HIDDEN=3  # covered, facing away or unreadable, so neither open nor closed

Point2D center                  # px, the pupil's centre
Box region                      # px, holds both corners and both lids, and lies inside the image
uint8 state                     # one of the constants above
float64 openness                # 0 (closed) to 1 (wide open), following the gap between the lids. NaN when hidden
float64 confidence              # 0 to 1, confidence in the centre
Lids lids                       # px
geometry_msgs/Vector3 ray       # unit vector to the pupil in the optical frame. NaN without a calibration
geometry_msgs/Point position_m  # m, the pupil in the optical frame, approximate. NaN without a calibration
