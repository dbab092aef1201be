/** The CUDA back end, which {@code adastep.core} finds as a service. */
module adastep.cuda {
  requires transitive adastep.core;
  requires org.bytedeco.cuda.linux.x86_64;

  exports adastep.cuda;

  opens adastep.cuda.jni to
      org.bytedeco.javacpp;

  provides adastep.spi.BackendProvider with
      adastep.cuda.CudaProvider;
}
