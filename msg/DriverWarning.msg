# What a human-machine interface should present to the driver. Published with each DriverState, whether or
# not images arrive. It follows published practice and is not a certified safety function.

uint8 LEVEL_NONE=0
uint8 LEVEL_ADVISORY=1     # drowsiness: suggest a break
uint8 LEVEL_WARNING=2      # distraction, microsleep, sleep or severe drowsiness: alert the driver now
uint8 LEVEL_EMERGENCY=3    # the driver is unresponsive
uint8 LEVEL_UNAVAILABLE=4  # the driver cannot be monitored. Not a severity: do not compare levels by value

uint8 CAUSE_NONE=0
uint8 CAUSE_MICROSLEEP=1
uint8 CAUSE_SLEEP=2
uint8 CAUSE_UNRESPONSIVE=3
uint8 CAUSE_LONG_GLANCE=4
uint8 CAUSE_REPEATED_GLANCES=5
uint8 CAUSE_DROWSINESS=6
# The causes of LEVEL_UNAVAILABLE. The first six are the values of DriverState.visibility.
uint8 CAUSE_EYES_HIDDEN=7
uint8 CAUSE_NO_FACE=8
uint8 CAUSE_NO_IMAGES=9
uint8 CAUSE_BAD_STAMPS=10
uint8 CAUSE_FROZEN=11
uint8 CAUSE_BLOCKED=12
uint8 CAUSE_FRAME_LOSS=13    # too few frames arrive to time a closure
uint8 CAUSE_UNCALIBRATED=14  # the forward direction is not known, and self-calibration is off or overdue

# Relative to the driver's own baseline. Not validated against a sleepiness scale.
uint8 DROWSINESS_UNKNOWN=0
uint8 DROWSINESS_ALERT=1
uint8 DROWSINESS_DROWSY=2
uint8 DROWSINESS_VERY_DROWSY=3

std_msgs/Header header        # the time of this report, and the camera's optical frame
uint8 level                   # one of LEVEL_*
uint8 cause                   # one of CAUSE_*
string gaze_zone              # road, the name of a zone_*_deg parameter, other, or unknown
uint8 drowsiness              # one of DROWSINESS_*
float64 calibration_progress  # 0 to 1. 1 once the forward direction is known
