# The driver rules of Euro NCAP's Driver Engagement protocol 1.2, taken from secondary sources.
# This preset is no certification: see docs/driver_monitoring.md.
/**:
  ros__parameters:
    # Long distraction: 3 s away. Short distraction: 10 s away within 30 s.
    long_glance_s: 3.0
    low_speed_extension_s: 0.0
    repeated_glances_s: 10.0
    glance_window_s: 30.0

    microsleep_s: 1.0
    sleep_s: 3.0

    # Unresponsive: eyes closed for 6 s, or the gaze not back 3 s after a warning.
    unresponsive_s: 6.0
    unresponsive_after_alarm_s: 3.0

    # The driver must be informed within 10 s when the system cannot work.
    unavailable_after_s: 5.0

    max_faces: 4
    publish_tf: false
