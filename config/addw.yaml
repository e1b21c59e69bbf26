# The driver rules of EU 2023/2590 (ADDW) and the speed of EU 2021/1341 (DDAW), taken from secondary sources.
# This preset is no type approval: see docs/driver_monitoring.md.
/**:
  ros__parameters:
    # Active above 20 km/h, after calibrating itself.
    distraction_min_speed_kmh: 20.0
    forward_mode: auto

    # The distraction area starts 30 degrees below forward, so the instrument cluster is outside it.
    look_away_deg: 30.0
    zone_cluster_deg: [0.0, 0.0, 0.0, 0.0]

    # A warning within 3.5 s at 50 km/h or more, and within 6 s below that. 0.1 s is left for latency.
    long_glance_s: 3.4
    low_speed_below_kmh: 50.0
    low_speed_extension_s: 2.5

    drowsiness_min_speed_kmh: 70.0

    max_faces: 4
    publish_tf: false
