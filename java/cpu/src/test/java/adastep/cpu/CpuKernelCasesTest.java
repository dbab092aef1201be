package adastep.cpu;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import adastep.backend.Backend;
import adastep.backend.KernelCases;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

@ParameterizedClass
@EnumSource(InstructionSet.class)
class CpuKernelCasesTest extends KernelCases {
  @Parameter InstructionSet instructionSet;

  @Override
  protected Backend openBackend() {
    assumeTrue(
        InstructionSet.listSupported().contains(instructionSet), "unsupported instruction set");
    return new CpuBackend(instructionSet, 2);
  }
}
