# A robot that interacts with several people. All other parameters keep their defaults: see eye_detection.yaml.
/**:
  ros__parameters:
    max_faces: 16

    # No driver selection, driver state or warnings. Blinks, eye contact and the target remain.
    driver_monitoring: false

    # 3D positions, the target, markers and TF need a calibrated camera_info. Set this for an image_rect topic.
    image_rectified: false
    publish_tf: true

    # Set this for ROS4HRI tools. It needs the hri_msgs package.
    ros4hri: false
