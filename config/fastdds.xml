<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS's shared memory holds 512 kB, less than one VGA colour frame, and a best-effort reader
  then loses every frame. This adds a segment that holds several 1080p frames. It counts for the
  process that publishes, so give it to the camera's driver too:
    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds.xml
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>frames</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="learn_to_look" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>frames</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
