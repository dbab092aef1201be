/** The CPU back end, which {@code adastep.core} loads as a service. */
module adastep.cpu {
  requires transitive adastep.core;
  requires org.bytedeco.javacpp;

  opens adastep.cpu.jni to
      org.bytedeco.javacpp;

  provides adastep.spi.BackendProvider with
      adastep.cpu.CpuProvider;
}
