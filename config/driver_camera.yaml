# One camera that points at the driver. Every other parameter keeps its default: see eye_detection.yaml.
/**:
  ros__parameters:
    # The largest faces are reported, and a passenger's may be larger than the driver's.
    max_faces: 4

    # x, y, width and height of the part of the image that contains the driver's face and no passenger's.
    # This one suits a camera on the steering column.
    driver_region: [0.2, 0.0, 0.6, 1.0]

    # The side of the vehicle on which the driver sits. It mirrors the gaze zones.
    driver_side: left

    # Gaze zones in degrees from forward: minimum and maximum yaw (positive towards the passenger's side),
    # then minimum and maximum pitch (positive upwards). eye_detection.yaml has the other zones.
    zone_rear_mirror_deg: [22.0, 45.0, 5.0, 25.0]
    zone_console_deg: [20.0, 52.0, -50.0, -15.0]

    # A vehicle's TF tree needs no frame for each track.
    publish_tf: false
