package adastep.spark;

import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAPackage;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAnyPackage;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.GeneralCodingRules.ACCESS_STANDARD_STREAMS;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import org.junit.jupiter.api.Test;

/**
 * Tests package dependencies. The CLI module is optional, so {@code adastep.spark} must not use it.
 */
class ImportsTest {
  private static final String[] LIBRARY_PACKAGES = {"adastep.spark", "adastep.spark.internal"};
  private static final String CORE_PACKAGES =
      "adastep.[api|tune|solver|data|job|checkpoint|schedule|model|backend|io|graph|internal]..";

  /**
   * Read from the class directory, because the shaded jar relocates libraries under {@code
   * adastep}.
   */
  private static final JavaClasses CLASSES = new ClassFileImporter().importPath("target/classes");

  @Test
  void restrictsLibraryDependencies() {
    classes()
        .that()
        .resideInAnyPackage(LIBRARY_PACKAGES)
        .should()
        .onlyDependOnClassesThat(
            resideInAnyPackage("adastep", CORE_PACKAGES)
                .or(resideInAnyPackage(LIBRARY_PACKAGES))
                .or(resideInAnyPackage("java..", "scala..", "org.apache..", "org.jspecify.."))
                .or(resideInAPackage("com.google.gson")))
        .check(CLASSES);
  }

  @Test
  void restrictsCommandDependencies() {
    classes()
        .that()
        .resideInAPackage("adastep.spark.submit")
        .should()
        .onlyDependOnClassesThat()
        .resideInAnyPackage(
            "adastep",
            "adastep.[spark|cli]..",
            CORE_PACKAGES,
            "[java|picocli]..",
            "org.apache.spark..",
            "org.jspecify..",
            "scala")
        .check(CLASSES);
  }

  @Test
  void forbidsStandardStreamsInLibrary() {
    noClasses()
        .that()
        .resideInAnyPackage(LIBRARY_PACKAGES)
        .should(ACCESS_STANDARD_STREAMS)
        .check(CLASSES);
  }
}
