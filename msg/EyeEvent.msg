# A blink, a closure of both eyes, a glance away from the road, or eye contact.
#
# An alarm is published with ongoing set when it is raised and at each escalation, and eye contact when it
# starts. Every event is published once with ongoing clear when it ends. All messages of one event have the
# same id and start.

uint8 UNKNOWN=0
uint8 BLINK=1
uint8 CLOSURE=2           # longer than a blink, without an alarm
uint8 MICROSLEEP=3        # alarm, closed for microsleep_s
uint8 SLEEP=4             # alarm, closed for sleep_s
uint8 UNRESPONSIVE=5      # alarm, closed for unresponsive_s, or still away after a distraction alarm
uint8 GLANCE=6            # a look away, without an alarm
uint8 LONG_GLANCE=7       # alarm, one glance of long_glance_s
uint8 REPEATED_GLANCES=8  # alarm, away for repeated_glances_s within glance_window_s
uint8 EYE_CONTACT=9       # a look into the camera, by any face except the driver's

std_msgs/Header header                # of the image at which this was decided
uint32 id                             # from 1, counts the events of one stream
uint32 face_id                        # Face.id of the person when last detected
bool driver                           # whether that is the driver. Others have BLINK, CLOSURE and EYE_CONTACT
uint8 kind                            # one of the constants above
builtin_interfaces/Time start         # s and ns, the stamp of the event's first image
builtin_interfaces/Duration duration  # s and ns, without gaps in the images. So far, while ongoing
bool ongoing                          # clear in an event's last message
