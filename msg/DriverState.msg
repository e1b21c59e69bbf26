# The driver's state, published at a fixed rate whether or not images arrive. An unknown value is NaN.
# It follows published practice and is not a certified safety function.

uint8 VISIBILITY_UNKNOWN=0
uint8 VISIBILITY_VISIBLE=1      # at least one eye is readable
uint8 VISIBILITY_EYES_HIDDEN=2  # the face is detected, and neither eye is readable
uint8 VISIBILITY_NO_FACE=3      # images arrive, and the driver is not in them
uint8 VISIBILITY_NO_IMAGES=4    # no image has arrived for image_timeout_s
uint8 VISIBILITY_BAD_STAMPS=5   # images arrive, and neither their stamps nor their receive times advance
uint8 VISIBILITY_FROZEN=6       # the camera has repeated one image for frozen_after_s
uint8 VISIBILITY_BLOCKED=7      # the image is black or saturated

# An alarm ends only with evidence of recovery, so closure and attention alarms occur with any visibility.
uint8 CLOSURE_UNKNOWN=0
uint8 CLOSURE_OPEN=1
uint8 CLOSURE_CLOSED=2
uint8 CLOSURE_MICROSLEEP=3
uint8 CLOSURE_SLEEP=4
uint8 CLOSURE_UNRESPONSIVE=5

uint8 ATTENTION_UNKNOWN=0
uint8 ATTENTION_UNCALIBRATED=1      # the forward direction is not calibrated yet, and there is no alarm
uint8 ATTENTION_ATTENTIVE=2         # only with VISIBILITY_VISIBLE
uint8 ATTENTION_GLANCE=3            # looking away, without an alarm
uint8 ATTENTION_LONG_GLANCE=4       # alarm, one glance of long_glance_s
uint8 ATTENTION_REPEATED_GLANCES=5  # alarm, away for repeated_glances_s within glance_window_s
uint8 ATTENTION_UNRESPONSIVE=6      # alarm, still away unresponsive_after_alarm_s after either of those

std_msgs/Header header               # the time of this report, and the camera's optical frame
builtin_interfaces/Time image_stamp  # s and ns, of the newest image. 0 before the first
uint32 face_id                       # Face.id of the driver in the newest lit image. 0 when not in it

uint8 visibility  # one of VISIBILITY_*
uint8 closure     # one of CLOSURE_*
uint8 attention   # one of ATTENTION_*

float64 relative_openness   # 0 (closed) to about 1 (this person's open-eye baseline), of the more open eye
float64 closure_s           # s, duration of the current closure. 0 when open
float64 perclos             # 0 to 1, fraction of the readable time in perclos_window_s in closures, not blinks
float64 perclos_coverage    # 0 to 1, fraction of perclos_window_s in which the eyes were readable
float64 blink_rate_per_min  # blinks per minute of readable time, in perclos_window_s
float64 off_forward_rad     # rad, angle between the driver's gaze and the forward direction
float64 glance_s            # s, duration of the current glance. 0 when looking forward
float64 away_s              # s, time away from the road in glance_window_s, without mirror checks
