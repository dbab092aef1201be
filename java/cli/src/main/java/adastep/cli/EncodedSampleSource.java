package adastep.cli;

import adastep.data.SampleSource;
import adastep.model.Autoencoder;
import adastep.model.Shape;
import java.util.List;
import java.util.Optional;
import java.util.function.LongPredicate;

/** The latents of {@code images}, of {@code shape}, which are encoded as they are read. */
record EncodedSampleSource(SampleSource images, Autoencoder autoencoder, Shape shape)
    implements SampleSource {
  @Override
  public long size() {
    return images.size();
  }

  @Override
  public void readSamples(LongPredicate indexFilter, Visitor visitor) {
    images.readSamples(
        indexFilter, (index, image) -> visitor.accept(index, autoencoder.encode(image)));
  }

  @Override
  public Optional<int[]> readLabels() {
    return images.readLabels();
  }

  @Override
  public List<String> getDiagnostics() {
    return images.getDiagnostics();
  }
}
