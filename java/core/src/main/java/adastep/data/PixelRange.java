package adastep.data;

/** The stored values that represent black and white in a data set. */
public enum PixelRange {
  /** -1 to 1, the scale of the model. */
  SIGNED("-1..1"),
  /** 0 to 1. */
  UNIT("0..1"),
  /** 0 to 255, for 8-bit samples. */
  BYTE("0..255"),
  /** 0 to 65,535, for 16-bit samples. */
  WORD("0..65535"),
  /** 0 to 1,023. */
  TEN_BIT("0..1023"),
  /** 0 to 4,095. */
  TWELVE_BIT("0..4095"),
  /** 0 to 16,383. */
  FOURTEEN_BIT("0..16383");

  private final String label;

  PixelRange(String label) {
    this.label = label;
  }

  @Override
  public String toString() {
    return label;
  }
}
