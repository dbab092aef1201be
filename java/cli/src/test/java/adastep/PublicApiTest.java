package adastep;

import static com.tngtech.archunit.core.domain.JavaModifier.PROTECTED;
import static com.tngtech.archunit.core.domain.JavaModifier.PUBLIC;
import static com.tngtech.archunit.core.domain.JavaModifier.SYNTHETIC;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaMember;
import com.tngtech.archunit.core.domain.properties.HasModifiers;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Checks that a program on the module path can name every type in the exported signatures. */
class PublicApiTest {
  private static final Set<String> EXPORTED_PACKAGES =
      Stream.of(
              "",
              ".analytic",
              ".api",
              ".backend",
              ".checkpoint",
              ".cuda",
              ".data",
              ".model",
              ".paper",
              ".schedule",
              ".solver",
              ".tune")
          .map(suffix -> "adastep" + suffix)
          .collect(Collectors.toSet());

  @Test
  void exportedSignaturesNameOnlyExportedTypes() {
    List<JavaMember> members =
        ArchitectureTest.CLASSES.stream()
            .filter(PublicApiTest::isExported)
            .flatMap(type -> type.getMembers().stream())
            .filter(PublicApiTest::isVisible)
            .toList();
    assertThat(members).hasSizeGreaterThan(100);
    assertThat(members)
        .filteredOn(member ->
            member.getAllInvolvedRawTypes().stream()
                .anyMatch(type -> type.getName().startsWith("adastep.") && !isExported(type)))
        .extracting(JavaMember::getFullName)
        .isEmpty();
  }

  private static boolean isExported(JavaClass type) {
    return EXPORTED_PACKAGES.contains(type.getPackageName())
        && isVisible(type)
        && type.getEnclosingClass().map(PublicApiTest::isExported).orElse(true);
  }

  private static boolean isVisible(HasModifiers element) {
    var modifiers = element.getModifiers();
    return !modifiers.contains(SYNTHETIC)
        && (modifiers.contains(PUBLIC) || modifiers.contains(PROTECTED));
  }
}
