module app {
  requires adastep.core;
  requires adastep.cuda;
  requires org.bytedeco.javacpp;
}
