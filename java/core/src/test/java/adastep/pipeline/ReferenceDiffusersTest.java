package adastep.pipeline;

import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.backend.ReferenceBackend;

/** Compares the U-Net graph and the reference operations with diffusers. */
class ReferenceDiffusersTest extends DiffusersCases {
  @Override
  protected Backend openBackend() {
    return new ReferenceBackend();
  }

  @Override
  protected Precision getPrecision() {
    return Precision.FLOAT32;
  }

  @Override
  protected double getTolerance() {
    return 1e-4;
  }

  @Override
  protected boolean includesLargeCases() {
    return false;
  }
}
