plugins {
    id("com.android.application") version "8.7.3"
    kotlin("android") version "2.1.0"
}

android {
    namespace = "dev.serin.sample"
    compileSdk = 35
    defaultConfig {
        minSdk = 23
        targetSdk = 35
    }
    kotlinOptions.jvmTarget = "1.8"
    sourceSets["main"].assets.srcDir("../../examples/digits")
}

dependencies {
    implementation("dev.serin:serin-lite:0.1.0")
}
