<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>adastep</groupId>
    <artifactId>adastep-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>
  <artifactId>adastep-examples</artifactId>
  <description>Programs that use the Java API. Their tests run them.</description>

  <properties>
    <maven.install.skip>true</maven.install.skip>
    <maven.deploy.skip>true</maven.deploy.skip>
    <maven.source.skip>true</maven.source.skip>
    <maven.javadoc.skip>true</maven.javadoc.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>adastep</groupId>
      <artifactId>adastep-core</artifactId>
    </dependency>
    <dependency>
      <groupId>adastep</groupId>
      <artifactId>adastep-cpu</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>adastep</groupId>
      <artifactId>adastep-cpu</artifactId>
      <version>${project.version}</version>
      <classifier>${adastep.platform}</classifier>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>com.microsoft.onnxruntime</groupId>
      <artifactId>onnxruntime</artifactId>
      <version>1.32.0</version>
    </dependency>
  </dependencies>
</project>
