pluginManagement.repositories {
    google()
    mavenCentral()
}

dependencyResolutionManagement.repositories {
    // Written by android/build.sh.
    maven(file("../../target/android/maven"))
    google()
    mavenCentral()
}
