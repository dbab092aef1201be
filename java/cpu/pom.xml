<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>adastep</groupId>
    <artifactId>adastep-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
    <relativePath>../../pom.xml</relativePath>
  </parent>
  <artifactId>adastep-cpu</artifactId>
  <description>The CPU back end.</description>

  <properties>
    <adastep.backend>cpu</adastep.backend>
  </properties>

  <dependencies>
    <dependency>
      <groupId>adastep</groupId>
      <artifactId>adastep-core</artifactId>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>javacpp</artifactId>
      <version>${javacpp.version}</version>
    </dependency>
    <dependency>
      <groupId>adastep</groupId>
      <artifactId>adastep-core</artifactId>
      <type>test-jar</type>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <groupId>org.bytedeco</groupId>
        <artifactId>javacpp</artifactId>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- oneDNN runs networks in bfloat16. Nothing else needs it, so it can be excluded. -->
    <profile>
      <id>onednn</id>
      <activation>
        <os>
          <name>linux</name>
          <arch>amd64</arch>
        </os>
      </activation>
      <dependencies>
        <dependency>
          <groupId>org.bytedeco</groupId>
          <artifactId>dnnl</artifactId>
          <version>3.11-${javacpp.version}</version>
          <classifier>linux-x86_64</classifier>
          <scope>runtime</scope>
          <exclusions>
            <exclusion>
              <groupId>*</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-dependency-plugin</artifactId>
            <executions>
              <execution>
                <id>onednn-headers</id>
                <phase>validate</phase>
                <goals>
                  <goal>unpack</goal>
                </goals>
                <configuration>
                  <artifactItems>
                    <artifactItem>
                      <groupId>org.bytedeco</groupId>
                      <artifactId>dnnl</artifactId>
                      <classifier>linux-x86_64</classifier>
                      <includes>**/include/**/*.h</includes>
                    </artifactItem>
                  </artifactItems>
                  <outputDirectory>${project.build.directory}/onednn</outputDirectory>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
