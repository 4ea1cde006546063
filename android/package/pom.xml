<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.serin</groupId>
  <artifactId>@NAME@</artifactId>
  <version>@VERSION@</version>
  <packaging>aar</packaging>
  <name>@NAME@</name>
  <description>A fast, small neural-network runtime that apps embed</description>
  <licenses>
    <license>
      <name>Apache-2.0</name>
      <url>https://www.apache.org/licenses/LICENSE-2.0.txt</url>
    </license>
  </licenses>
</project>
