package adastep.spark;

/** The file format of a shard. */
public enum Format {
  /** A Parquet file with one row per image. */
  PARQUET,

  /** A tar archive with one entry per image, named by its index, and one per class label. */
  TAR
}
