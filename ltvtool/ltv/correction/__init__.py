"""The trees and calibration by which a window's features correct the value model."""
