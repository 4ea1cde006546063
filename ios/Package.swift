// swift-tools-version:5.9
import Foundation
import PackageDescription

// build.sh ships this file beside the XCFramework. In the repository, test.sh links the host's library.
let isShipped = FileManager.default.fileExists(atPath: Context.packageDirectory + "/CSerin.xcframework")

let targets: [Target] =
  isShipped
  ? [.binaryTarget(name: "CSerin", path: "CSerin.xcframework")]
  : [
    .systemLibrary(name: "CSerin"),
    .target(name: "DigitsSample", dependencies: ["Serin"], path: "Sample", exclude: ["DigitsApp.swift"]),
    .testTarget(name: "SerinTests", dependencies: ["Serin", "DigitsSample"]),
  ]

let resources: [Resource] = isShipped ? [.copy("PrivacyInfo.xcprivacy")] : []

let package = Package(
  name: "Serin",
  platforms: [.iOS(.v13), .macOS(.v10_15)],
  products: [.library(name: "Serin", targets: ["Serin"])],
  targets: [.target(name: "Serin", dependencies: ["CSerin"], resources: resources)] + targets
)
