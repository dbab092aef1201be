package adastep.cpu;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import adastep.backend.Backend;
import adastep.backend.OpCases;
import adastep.backend.Precision;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

@ParameterizedClass
@EnumSource(InstructionSet.class)
class CpuOpCasesTest extends OpCases {
  @Parameter InstructionSet instructionSet;

  @BeforeEach
  void assumeInstructionSetSupported() {
    assumeTrue(
        InstructionSet.listSupported().contains(instructionSet), "unsupported instruction set");
  }

  @Override
  protected Backend openBackend() {
    return new CpuBackend(instructionSet, 2);
  }

  @Override
  protected Precision getPrecision() {
    return Precision.FLOAT32;
  }

  @Override
  protected double getTolerance() {
    return 3e-6;
  }
}
