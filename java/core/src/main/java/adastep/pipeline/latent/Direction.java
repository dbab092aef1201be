package adastep.pipeline.latent;

import adastep.graph.Graph;
import adastep.model.Shape;
import adastep.nn.vae.AutoencoderConfig;
import adastep.nn.vae.AutoencoderGraph;

/** Selects one of an autoencoder's two networks. */
enum Direction {
  DECODE,
  ENCODE;

  Graph selectGraph(AutoencoderGraph graph) {
    return this == DECODE ? graph.decoder() : graph.encoder();
  }

  Shape getInputShape(AutoencoderConfig config, Shape latentShape) {
    Shape imageShape = config.getImageShape(latentShape);
    return this == DECODE
        ? latentShape
        : Shape.of(config.getInputChannelCount(), imageShape.height(), imageShape.width());
  }

  Shape getOutputShape(AutoencoderConfig config, Shape latentShape) {
    return this == DECODE ? config.getImageShape(latentShape) : latentShape;
  }
}
