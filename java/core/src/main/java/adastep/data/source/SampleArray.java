package adastep.data.source;

import adastep.io.ArrayHeader;

/**
 * A file that contains an array of samples.
 *
 * @param path the path of the file within the data set
 * @param labelByteCount the number of label bytes before each sample; nonzero only for CIFAR
 */
record SampleArray(String path, ArrayHeader header, SampleArrayLayout layout, int labelByteCount) {
  long getSampleCount() {
    return layout.sampleCount();
  }
}
