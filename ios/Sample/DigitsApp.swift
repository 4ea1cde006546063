import Serin
import SwiftUI

@main
struct DigitsApp: App {
  var body: some Scene {
    WindowGroup { DrawingView() }
  }
}

/// A grid to draw a digit on, and what the model makes of it.
struct DrawingView: View {
  private static let reader = Result { DigitReader(model: try Model(resource: "digits.tflite")) }

  @State private var pixels = [Float](repeating: 0, count: 64)
  @State private var answer = ""

  var body: some View {
    VStack {
      LazyVGrid(columns: Array(repeating: GridItem(), count: 8)) {
        ForEach(0..<64, id: \.self) { index in
          Rectangle()
            .fill(pixels[index] > 0 ? Color.primary : Color.secondary.opacity(0.2))
            .aspectRatio(1, contentMode: .fit)
            .onTapGesture { pixels[index] = 1 - pixels[index] }
        }
      }
      Text(answer)
    }
    .padding()
    // A new stroke cancels the reading of the last one.
    .task(id: pixels) {
      do {
        let (digit, probability) = try await Self.reader.get().read(pixels)
        answer = "\(digit) (\(Int(100 * probability))%)"
      } catch is CancellationError {
      } catch {
        answer = error.localizedDescription
      }
    }
  }
}
