<?xml version="1.0" encoding="UTF-8"?>
<!--
Lets Fast DDS carry large images. Its default shared-memory segment is 512 kB, less than one 640x480 color
frame, so best-effort images are overwritten before they are read. Set both variables for the camera's
process and for the detector's:

  export FASTDDS_DEFAULT_PROFILES_FILE=/path/to/fastdds_large_images.xml
  export FASTRTPS_DEFAULT_PROFILES_FILE=$FASTDDS_DEFAULT_PROFILES_FILE

Each process uses up to 64 MB of /dev/shm, which is Docker's whole default. Across hosts, Linux must allow
the socket buffers on both sides:

  sudo sysctl -w net.core.rmem_max=16777216 net.core.wmem_max=16777216

This file must declare no UDP transport: Humble would keep it on every interface under ROS_LOCALHOST_ONLY=1.
The socket buffer sizes apply to the built-in transport, which ROS replaces when discovery is restricted.
-->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_shared_memory</transport_id>
        <type>SHM</type>
        <segment_size>33554432</segment_size>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="large_images" is_default_profile="true">
      <rtps>
        <sendSocketBufferSize>16777216</sendSocketBufferSize>
        <listenSocketBufferSize>16777216</listenSocketBufferSize>
        <userTransports>
          <transport_id>large_shared_memory</transport_id>
        </userTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
