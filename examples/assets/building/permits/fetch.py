"""Makes up the file that a real job would download. One fee in fifty is no number."""

with open("permits.csv", "w") as file:
    print("id,parcel,issued,fee", file=file)
    for number in range(1, 201):
        fee = 100 + number if number % 50 else "waived"
        print(number, number % 40 + 1, f"2024-03-{number % 31 + 1:02}", fee, sep=",", file=file)
