<?xml version="1.0" encoding="UTF-8"?>
<!--
  Cyclone DDS settings for large point clouds. Untried: the tests run on Fast DDS only.
  Every process that publishes or receives the clouds needs it:

    export CYCLONEDDS_URI=file:///path/to/cyclonedds.xml

  Cyclone refuses to start if Linux grants less than `min`, so raise net.core.rmem_max first.
-->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <General>
      <MaxMessageSize>65500B</MaxMessageSize>
    </General>
    <Internal>
      <SocketReceiveBufferSize min="10MB" max="32MB"/>
      <Watermarks>
        <WhcHigh>32MB</WhcHigh>
      </Watermarks>
    </Internal>
  </Domain>
</CycloneDDS>
