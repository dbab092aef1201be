/**
 * Tunes few-step schedules for diffusion models, and samples with them. Start at {@link
 * adastep.api.Device}. The module is open because Gson reads and writes its records.
 */
open module adastep.core {
  requires transitive java.desktop;
  requires transitive org.jspecify;
  requires com.drew.metadata;
  requires com.google.gson;
  requires ejml.core;
  requires ejml.ddense;
  requires java.net.http;
  requires jdk.management;
  requires jtokkit;
  requires org.apache.commons.compress;
  requires org.apache.commons.csv;
  requires org.apache.commons.io;
  requires org.tukaani.xz;

  exports adastep;
  exports adastep.analytic;
  exports adastep.api;
  exports adastep.backend;
  exports adastep.checkpoint;
  exports adastep.data;
  exports adastep.model;
  exports adastep.paper;
  exports adastep.schedule;
  exports adastep.solver;
  exports adastep.tune;
  exports adastep.graph.fusion to
      adastep.cpu,
      adastep.cuda;
  exports adastep.graph to
      adastep.cpu,
      adastep.cuda;
  exports adastep.internal to
      adastep.cpu,
      adastep.cuda;
  exports adastep.io to
      adastep.cpu,
      adastep.cuda;
  exports adastep.spi to
      adastep.cpu,
      adastep.cuda;

  uses adastep.spi.BackendProvider;
}
